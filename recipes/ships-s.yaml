# keel-s on ships. It is not bundled.
# keelsight train ../shared/data/ships --out runs/ships-s --recipe recipes/ships-s.yaml
network: keel-s
start: imagenet
epochs: 55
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
