# python benchmarks/compare.py ../shared/data recipes/comparisons/sonar-keel.yaml --seeds 2
# Whether keel-n, at its full width and from ImageNet, gains from the point map.
title: keel-n with and without the point map, on marine debris
data: debris
ious: [0.5, 0.75]
common: {network: keel-n, start: imagenet, epochs: 60, suppression: soft}
rows:
  keel-n: {points: none}
  keel-n, point map: {points: map}
reduction: {size: 256, epochs: 8}
