# The second step, after ships-wide.yaml: prune that network, and train it on with empty water.
# python recipes/add_empty_water.py ../shared/data runs/data/ships
# keelsight train runs/data/ships --out runs/ships --recipe recipes/ships.yaml
# keelsight export runs/ships --size 384
network: keel-n
options: {slim: false}
start: runs/ships-wide
epochs: 50
backbone_rate: 0.15
teacher: 8
augmentation: {mosaic: 0.5, zoom: 1.6, stretch: 1.2, light: 0.35}
data: >-
  925 photographs of boats from Kaggle's "Boat types recognition", labelled by Mihály Kocsis
  (kocsismhly/MCoE-boat-detection), and 90 crops of water and shore from Shore Livecams (Ahlers,
  Bhattacharya, Nowak and Zölzer, SITIS 2023)
terms: >-
  The labels come from a GPL-3.0 repository, and no licence is stated for the pictures. The
  ImageNet weights (timm) and the DINOv2 teacher are Apache-2.0.
