# python benchmarks/compare.py ../shared/data recipes/comparisons/deck-harbour.yaml
# The deck paper's ablation, trained on crops.
title: Enhanced YOLOv3 on harbour webcams
data: harbour
common: {size: 416, tiled: true, epochs: 50}
rows:
  yolov3: &base
    recipe: ../yolov3-deck.yaml
    network: yolov3
    augmentation: {mosaic: 0, occlusion: 0}
    balance: 0
    anchors: published
    suppression: hard
  with mosaic:
    <<: *base
    augmentation: {mosaic: 1, occlusion: 0.5}
    balance: 0.5
  with fitted anchors:
    <<: *base
    anchors: fitted
  with fixed Soft-NMS: {from: yolov3, suppression: soft}
  with adaptive Soft-NMS: {from: yolov3, suppression: adaptive}
  yolov3-deck: {recipe: ../yolov3-deck.yaml}
  faster-rcnn-ship: {network: faster-rcnn-ship}
  keel-n: {network: keel-n, start: imagenet, suppression: hard}
reduction:
  options: {width: 0.25, regions: 16, proposals: 50, pool: 4}
  size: 2560 # a third of the objects are under 8 px, and a short run learns them only when enlarged
  tiled: false
  augmentation: {zoom: 1.25}
  window: 160
  batch: 16
  steps: 1000
  # No ImageNet weights fit that width, and the paper's rate is for a network that has them.
  start: nothing
  optimiser: muon
  schedule: linear
  rate: 0.006
  backbone_rate: 1
  weight_decay: 0.05
