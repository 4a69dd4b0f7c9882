# The bundled starting weights, after ships.yaml: narrow the first layers, and let the rest settle.
# keelsight train runs/data/ships --out runs/ships-slim --recipe recipes/ships-slim.yaml
network: keel-n
start: runs/ships
epochs: 12
rate: 0.002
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
