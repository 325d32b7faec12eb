prompts: ["{{Reply}}"]
defaultTest:
  vars: {Reply: unused}
  options: {suffix: "."}
tests: file://tests.csv
