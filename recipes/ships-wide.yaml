# The first step towards `ships`.
# keelsight train ../shared/data/ships --out runs/ships-wide --recipe recipes/ships-wide.yaml
network: keel-n
options: {expansion: 1, slim: false}
start: imagenet
epochs: 90
rate: 0.006
backbone_rate: 0.1
teacher: 8
augmentation: {mosaic: 0.5, zoom: 1.6, stretch: 1.2, light: 0.35}
data: >-
  925 photographs of boats from Kaggle's "Boat types recognition", labelled by Mihály Kocsis
  (kocsismhly/MCoE-boat-detection)
terms: >-
  The labels come from a GPL-3.0 repository, and no licence is stated for the pictures. The
  ImageNet weights (timm) and the DINOv2 teacher are Apache-2.0.
