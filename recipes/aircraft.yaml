# keelsight train ../shared/data/aircraft --out runs/aircraft --recipe recipes/aircraft.yaml
data: 236 aerial pictures of parked aircraft from GDIT Aerial Airport, as exported by Roboflow
terms: The data is in the public domain. It starts from ships, whose terms also apply.
