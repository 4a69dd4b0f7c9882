# python benchmarks/deck_scenes.py runs/data/deck-scenes --occlusion 0.4
# python benchmarks/compare.py runs/data recipes/comparisons/deck-overlap.yaml
# Suppression alone, judged by the recall of overlapped boxes.
title: Suppression on generated deck scenes (drawn, not photographed)
data: deck-scenes
common: {tiled: false} # joining tiles would be a second kind of suppression
rows:
  yolov3-deck, hard: {recipe: ../yolov3-deck.yaml, size: 640, suppression: hard}
  yolov3-deck, fixed sigma: {from: "yolov3-deck, hard", suppression: soft}
  yolov3-deck, adaptive: {from: "yolov3-deck, hard", suppression: adaptive}
  keel-n, hard: {network: keel-n, start: imagenet, size: 640, epochs: 50, suppression: hard}
  keel-n, fixed sigma: {from: "keel-n, hard", suppression: soft}
  keel-n, adaptive: {from: "keel-n, hard", suppression: adaptive}
reduction:
  options: {width: 0.25}
  window: 160
  steps: 700
  # No ImageNet weights fit that width, and the paper's rate is for a network that has them.
  start: nothing
  optimiser: muon
  schedule: linear
  rate: 0.006
  backbone_rate: 1
  weight_decay: 0.05
