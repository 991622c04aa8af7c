# Benchmark files, each under the name that it has inside a `--data` folder.
pacific/train.json:
  url: https://raw.githubusercontent.com/dengyang17/PACIFIC/66a52ad4fd9eb7ad71e82a5c0bfb1de226366827/data/pacific/train.json
  bytes: 16342570
  checksum: git_blob:1fd0a1c33b982688564fdcde49f7f3101e74c282
pacific/validation.json:
  url: https://raw.githubusercontent.com/dengyang17/PACIFIC/66a52ad4fd9eb7ad71e82a5c0bfb1de226366827/data/pacific/validation.json
  bytes: 2110007
  checksum: sha256:a5769b1a2d638e4cc1bc83f6d823361bc2fbae2a4438cdb594ff2bf1b5576781
