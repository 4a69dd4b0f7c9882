# python benchmarks/compare.py ../shared/data recipes/comparisons/deck-aircraft.yaml
# The base and full rows of the deck paper's ablation, on a crowded apron.
title: Enhanced YOLOv3 on parked aircraft
data: aircraft
common: {tiled: false}
rows:
  yolov3:
    recipe: ../yolov3-deck.yaml
    network: yolov3
    augmentation: {mosaic: 0, occlusion: 0}
    balance: 0
    anchors: published
    suppression: hard
  yolov3-deck: {recipe: ../yolov3-deck.yaml}
reduction:
  options: {width: 0.25}
  window: 160
  epochs: 10
  # No ImageNet weights fit that width, and the paper's rate is for a network that has them.
  start: nothing
  optimiser: muon
  schedule: linear
  rate: 0.002
  backbone_rate: 1
  weight_decay: 0.05
