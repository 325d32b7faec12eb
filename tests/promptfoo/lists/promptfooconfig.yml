prompts: ["To {{language}}: {{text}}{% if urgent %} now{% endif %}"]
defaultTest:
  vars: {language: Dutch}
  assert: [{type: contains, value: French}]
tests:
  - vars: {language: [French, German], text: [Hello, Goodbye]}
    assert: [{type: regex, value: "{{text}}$"}]
  - vars: {text: [1, 2.0, true], urgent: true}
    options: {disableDefaultAsserts: true}
    assert: [{type: not-contains, value: "["}]
  - vars: {text: repairs, queues: [repairs, workshop]}
    options: {disableVarExpansion: true}
    assert:
      - {type: contains-any, value: "{{queues}}"}
      - {type: contains-all, value: "{{queues}}"}
  - vars: {topic: tea, text: "about {{topic}}"}
    options: {prefix: "[{{topic | upper}}] "}
  - vars: {text: "{{no_variable}}, 1,000"}
    assert:
      - {type: contains-all, value: '"1,000", Dutch'}
      - {type: contains-any, value: "absent,"}
  - vars:
      urgent: true
      text: |
        a block
