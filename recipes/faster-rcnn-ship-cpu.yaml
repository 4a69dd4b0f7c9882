# python recipes/coco_resnet.py runs/coco-resnet.safetensors
# keelsight train ../shared/data/ships --out runs/ship --recipe recipes/faster-rcnn-ship-cpu.yaml
network: faster-rcnn-ship
classes: {gondola: small, inflatable: small, kayak: small, sailboat: sail,
          cruise ship: cargo, ferry: cargo, freighter: cargo, buoy: null}
start: runs/coco-resnet.safetensors
steps: 3600
size: 448
window: 320
batch: 4
options: {regions: 24, pool: 5, proposals: 100, frozen: 4}
augmentation: {mosaic: 0.25, zoom: 1.4}
int8: false
