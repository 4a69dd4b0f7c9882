# python benchmarks/compare.py ../shared/data recipes/comparisons/deck-keel.yaml
# Whether keel-n, trained as by default, gains from the deck paper's enhancements.
title: keel-n with the deck enhancements, on harbour webcams
data: harbour
common: {network: keel-n, suppression: hard, epochs: 12}
rows:
  keel-n: {}
  keel-n with the deck mosaic: {augmentation: {mosaic: 1, occlusion: 0.5}}
  keel-n with adaptive Soft-NMS: {from: keel-n, suppression: adaptive}
reduction: {window: 160, steps: 700}
