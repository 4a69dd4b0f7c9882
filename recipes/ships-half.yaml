# The second step, after ships-wide.yaml: prune that network, and train it on with empty water.
# python recipes/add_empty_water.py ../shared/data runs/data/ships
# keelsight train runs/data/ships --out runs/ships-half --recipe recipes/ships-half.yaml
network: keel-n
options: {slim: false}
start: runs/ships-wide
epochs: 50
backbone_rate: 0.15
teacher: 8
augmentation: {mosaic: 0.5, zoom: 1.6, stretch: 1.2, light: 0.35}
