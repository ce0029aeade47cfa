# Does inner speech beat a bare verdict on your model, and do demos help? Four cells.
data: pidb-synth
variants: [direct, ise-internalized]
optimisers: [none, bootstrap]
comparisons:
  - {title: Inner speech beats a bare verdict, better: ise-internalized, than: direct}
