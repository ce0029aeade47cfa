# Every method and ablation, untuned, with the five findings that were published for the Inner Speech Engine.
# Those came from PIDB, on Doubao and Qwen. This run tests them on your model and your data.
data: pidb-synth
folds: 5
optimisers: [none]
variants:
  - direct
  - cot
  - ise-internalized
  - ise-minimal
  - ise-full            # The next four reuse its questions and arguments from the cache.
  - ise-full-scalar
  - ise-full-grounded
  - ise-no-challenge
  - ise-gated
  - ise-compressed
  - self-refine
  - reflexion           # It reuses the first draft of self-refine.
  - cognitive-prompting
  - cognitive-tools     # It recalls training rows, so some of its calls differ in each fold.

comparisons:
  - title: One call beats four
    better: ise-internalized
    than: ise-full
    published: ΔF1 intervals of [+0.007, +0.081] and [+0.010, +0.111] on two models.
    needs_tokens: 500   # The last call is said to lose the scenario, and PIDB's run to about 1,000 tokens.
  - title: It helps on ambiguous cases
    better: ise-internalized
    than: direct
    category: ambiguous
    test: mcnemar
    published: McNemar's p was 0.031 on Qwen.
  - title: A number anchors
    better: ise-full
    than: ise-full-scalar
    published: A tally in place of the severity took F1 from 0.857 to 0.901.
  - title: Reflection can hurt
    better: direct
    than: self-refine
    published: Below Direct, with FPR of 33 to 37% on clear ABSTAIN scenarios.
  - title: Reflection can hurt
    better: direct
    than: reflexion
    published: Below Direct, with FPR of 33 to 37% on clear ABSTAIN scenarios.
  - title: Less scaffolding is enough
    better: ise-minimal
    than: ise-internalized
    published: Dropping Self-Argumentation raised F1 slightly.
