fromFile: 10485760
negative: -2000000
list: [1000000, 999999]
