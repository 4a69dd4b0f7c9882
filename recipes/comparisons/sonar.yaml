# python benchmarks/compare.py ../shared/data recipes/comparisons/sonar.yaml
# The sonar paper's comparison, with a control that it lacks: the mask alone.
title: YOLOv3F on marine debris
data: debris
ious: [0.5, 0.75]
common: {tiled: false, suppression: hard, balance: 0, augmentation: {mosaic: 0}}
rows:
  yolov3: {recipe: ../yolov3f.yaml, network: yolov3, anchors: fitted, points: none}
  yolov3f: {recipe: ../yolov3f.yaml}
  yolov3f, mask only: {recipe: ../yolov3f.yaml, points: mask}
  ssd512: {recipe: ../yolov3f.yaml, network: ssd512, size: 512, points: none}
  retinanet: {recipe: ../yolov3f.yaml, network: retinanet, points: none}
  keel-n: {network: keel-n, start: imagenet, size: 416, epochs: 350}
reduction:
  options: {width: 0.25}
  size: 256
  batch: 8
  epochs: 9
  # No ImageNet weights fit that width, and the paper's rate is for a network that has them.
  start: nothing
  optimiser: muon
  schedule: linear
  rate: 0.004
  backbone_rate: 1
  weight_decay: 0.05
