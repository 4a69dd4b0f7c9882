# keelsight train ../shared/data/ships --out runs/ship --recipe recipes/faster-rcnn-ship-cpu.yaml
# Sized for two hours on two cores. Not yet run to its end: no score is known.
network: faster-rcnn-ship
classes: {gondola: small, inflatable: small, kayak: small, sailboat: sail,
          cruise ship: cargo, ferry: cargo, freighter: cargo, buoy: null}
minutes: 110 # export and the report take the rest
size: 512
batch: 4
options:
  regions: 32 # a picture, so 128 a step
  pool: 7
  proposals: 100
  frozen: 3
augmentation: {mosaic: 0.25, zoom: 1.4}
