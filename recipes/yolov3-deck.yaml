# keelsight train DATA --out runs/deck --recipe recipes/yolov3-deck.yaml
# The deck paper's schedule. It expects a GPU and ImageNet weights. Not yet run: no score is known.
network: yolov3-deck
size: 416
epochs: 50
optimiser: adam
schedule: cosine # ends at a hundredth of the rate
rate: 1.0e-4
backbone_rate: 1
weight_decay: 0

# The three enhancements, at this network's defaults. Each comment says how to switch one off.
augmentation: {mosaic: 1, occlusion: 0.5} # both 0, and balance 0
balance: 0.5
boost: [] # classes to draw more often; without any, `balance` favours the rare ones
anchors: fitted # published
suppression: adaptive # hard, or soft for a fixed sigma
