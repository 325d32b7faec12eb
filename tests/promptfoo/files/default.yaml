assert: [{type: icontains, value: KETTLE}]
