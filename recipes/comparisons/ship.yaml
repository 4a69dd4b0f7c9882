# python benchmarks/compare.py ../shared/data recipes/comparisons/ship.yaml
title: Faster R-CNN on ResNet-50, for ships
data: ships
classes: {gondola: small, inflatable: small, kayak: small, sailboat: sail,
          cruise ship: cargo, ferry: cargo, freighter: cargo, buoy: null}
ious: [0.5, 0.7]
# keel-n's usual start, the bundled model, has seen these pictures.
common: {start: imagenet, epochs: 60, size: 512, suppression: hard}
rows:
  faster-rcnn-ship: {network: faster-rcnn-ship}
  ResNet-50, plain head: {network: faster-rcnn-ship, options: {head: plain}}
  faster-rcnn-vgg16: {network: faster-rcnn-vgg16}
  ssd300: {network: ssd300, size: 300}
  keel-n: {network: keel-n}
reduction:
  epochs: 3
  size: 300
  batch: 4
  options: {regions: 16, proposals: 50, pool: 5, frozen: 4}
