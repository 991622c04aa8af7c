# Benchmark files, each under the name that it has inside a `--data` folder.
pacific/train.json:
  url: https://raw.githubusercontent.com/dengyang17/PACIFIC/66a52ad4fd9eb7ad71e82a5c0bfb1de226366827/data/pacific/train.json
  bytes: 16342570
  checksum: git_blob:1fd0a1c33b982688564fdcde49f7f3101e74c282
pacific/validation.json:
  url: https://raw.githubusercontent.com/dengyang17/PACIFIC/66a52ad4fd9eb7ad71e82a5c0bfb1de226366827/data/pacific/validation.json
  bytes: 2110007
  checksum: sha256:a5769b1a2d638e4cc1bc83f6d823361bc2fbae2a4438cdb594ff2bf1b5576781

simmc/simmc2.1_dials_dstc11_train.json:
  url: https://raw.githubusercontent.com/facebookresearch/simmc2/6e3de4e3d11e2914edc3ab9123e6b0eb88933237/data/simmc2.1_dials_dstc11_train.json
  checksum: git_blob:6ed21b9ead04446ee65c247c31052bcf69077dab
simmc/simmc2.1_dials_dstc11_dev.json:
  url: https://raw.githubusercontent.com/facebookresearch/simmc2/6e3de4e3d11e2914edc3ab9123e6b0eb88933237/data/simmc2.1_dials_dstc11_dev.json
  bytes: 5577993
  checksum: sha256:74b7ff01de1224e90db3ac3929ac0fdb20824fa573d6afd6dc14cf813b240925
simmc/simmc2.1_dials_dstc11_devtest.json:
  url: https://raw.githubusercontent.com/facebookresearch/simmc2/6e3de4e3d11e2914edc3ab9123e6b0eb88933237/data/simmc2.1_dials_dstc11_devtest.json
  checksum: git_blob:a9bc3558da47c6dfe2a7385aa8330fe7acdc018c
simmc/fashion_prefab_metadata_all.json:
  url: https://media.githubusercontent.com/media/facebookresearch/simmc2/6e3de4e3d11e2914edc3ab9123e6b0eb88933237/data/fashion_prefab_metadata_all.json
  bytes: 126490
  checksum: sha256:00051650e5db34e222b5a35a9994d9799485af8397d5aa422a7e78ab3460cb8e
simmc/furniture_prefab_metadata_all.json:
  url: https://media.githubusercontent.com/media/facebookresearch/simmc2/6e3de4e3d11e2914edc3ab9123e6b0eb88933237/data/furniture_prefab_metadata_all.json
  bytes: 13923
  checksum: sha256:63d9a7ab075b6590169b5ce9bc5efc9cc12d92e35d651d16af44260886eef80c
simmc/simmc2_scene_jsons_dstc10_public.zip:
  url: https://media.githubusercontent.com/media/facebookresearch/simmc2/6e3de4e3d11e2914edc3ab9123e6b0eb88933237/data/simmc2_scene_jsons_dstc10_public.zip
  bytes: 5750531
  checksum: sha256:b1331d5c632e41cf1c3e02473c03ae7f5e43b4c855d984eb283476d687fc3b3f
  repacked: # 138 of the dev split's 144 scenes
    name: simmc/simmc2_scene_jsons_dev_subset.zip
    checksum: sha256:2a4bc6f2c6eeb414a91c1ed5be0aa12e67907e80aebc2326b8413233c544244b
