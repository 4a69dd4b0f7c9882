format: 1
picture: [1280, 720]
plane:
  - {pixel: [284, 564], metres: [0, 0]}
  - {pixel: [996, 564], metres: [10, 0]}
  - {pixel: [779, 258], metres: [10, 20]}
  - {pixel: [501, 258], metres: [0, 20]}
camera:
  field_of_view_deg: 70
  latitude: 53.5436
  longitude: 9.9661
  heading_deg: 215
zones:
  crane lane: [[420, 700], [860, 700], [700, 250], [560, 250]]
rules:
  - class: red
    enters: crane lane
  - name: too close
    class: red
    within_m: 3
    of: [green]
