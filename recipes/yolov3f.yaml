# keelsight train ../shared/data/debris --out runs/yolov3f --recipe recipes/yolov3f.yaml
# The sonar paper's schedule. It expects a GPU. Not yet run: no score is known.
network: yolov3f
size: 416
epochs: 350
optimiser: sgd
schedule: step
rate: 1.0e-3
backbone_rate: 1
weight_decay: 5.0e-4
points: map # mask gives the control, which has no coordinates
data: >-
  Marine Debris FLS: ARIS 3000 frames by Matias Valdenegro-Toro, labelled by Deepak Singh
terms: The data set is reported as CC BY-NC-SA 4.0, which rules out commercial use.
