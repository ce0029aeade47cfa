# Every optimiser on the default variant. Searches are random, so each runs under three seeds. Try --dry-run first.
data: pidb-synth
variants: [ise-internalized]
optimisers: [none, labeled, bootstrap, random-search, mipro, gepa, simba, copro]
seeds: [0, 1, 2]
