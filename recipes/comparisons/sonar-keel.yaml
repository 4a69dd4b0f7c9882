# python benchmarks/compare.py ../shared/data recipes/comparisons/sonar-keel.yaml --seeds 3
# Whether keel-n, at its full width and from ImageNet, gains from the point map. Not yet run.
title: keel-n with and without the point map, on marine debris
data: debris
ious: [0.5, 0.75]
common: {network: keel-n, start: imagenet, epochs: 60}
rows:
  keel-n: {points: none}
  keel-n, point map: {points: map}
  keel-n, mask only: {points: mask}
reduction: {epochs: 30}
