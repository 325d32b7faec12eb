prompts: [{id: "file://prompt.txt", label: summary}]
defaultTest: file://default.yaml
tests: file://tests/*.yaml
