# keelsight train ../shared/data/harbour --out runs/harbour --recipe recipes/harbour.yaml
# keelsight export runs/harbour --size 1664
epochs: 32
data: >-
  331 shore webcam pictures from Shore Livecams (Ahlers, Bhattacharya, Nowak and Zölzer, SITIS 2023;
  HSU-ANT/shore_livecams)
terms: >-
  No licence is stated for the data; its authors ask to be cited. It starts from ships, whose terms
  also apply.
