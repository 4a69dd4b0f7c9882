# keelsight train DATA --out runs/ship --recipe recipes/faster-rcnn-ship.yaml
# The ship paper's schedule. It expects a GPU. Not yet run: no score is known.
# With --epochs or --minutes the run is shorter, and the rate still drops at four fifths of it.
network: faster-rcnn-ship
steps: 100000
optimiser: sgd # momentum 0.9
schedule: step # 80,000 steps at the rate, then 20,000 at a tenth of it
rate: 1.0e-3
backbone_rate: 1
weight_decay: 5.0e-4
batch: 2
options: {regions: 64} # a picture, so 128 a step
balance: 0
augmentation: {mosaic: 0, zoom: 1, stretch: 1, light: 0, colour: 0} # mirroring alone
