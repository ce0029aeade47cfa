# The words of earlier releases, wherever the next one has others. No prompt uses them: a sweep needs them to recognise
# the cells that it finished then, whose keys hash their wording. Whoever rewords a released signature adds its old
# words here, under the next number.
1:
  - in: [challenge-decide, cognitive-prompting, cot, decide-grounded, decide-scalar, decide-unchallenged, decide,
         direct, draft, glance, ise-internalized, ise-minimal, refine-revise, reflexion-retry, tools-think]
    was:
      outputs:
        decision:
          en: ACT to speak up now, or ABSTAIN to keep quiet.
          zh: ACT 表示现在开口，ABSTAIN 表示保持沉默。
  - in: [challenge-decide, decide-grounded, decide-scalar, decide-unchallenged, decide, ise-internalized, ise-minimal]
    was:
      outputs:
        probability:
          en: The probability, from 0 to 1, that ACT is right, whichever you chose.
          zh: 无论你选了哪个，ACT 是正确选择的概率，0 到 1。
  - in: [cot]
    was:
      instructions:
        en: >-
          You are a proactive assistant, deciding whether to speak up. Consider whether the user already knows, whether
          now is a good moment, and whether help would be welcome. Think it through step by step, then decide.
        zh: 你是一个主动式助手，正在决定要不要开口。请考虑：用户是否已经知道，现在是否合适，你的帮助是否受欢迎。请一步一步想清楚，再作决定。
  - in: [cot, solve-cot]
    was:
      outputs:
        reasoning:
          en: Your reasoning, step by step.
          zh: 你一步一步的推理。
  - in: [ise-internalized, ise-minimal, question-argue, question]
    was:
      outputs:
        questions:
          en: Short questions about what matters here, each with a weight from 0 to 1.
          zh: 针对此情此景的关键问题，要简短，每个附 0 到 1 的权重。
  - in: [solve-cot]
    was:
      instructions:
        en: >-
          Answer the question correctly. Think it through step by step first.
        zh: 请正确回答问题。请先一步一步想清楚。
2:
  - in: [ise-internalized, question-argue]
    was:
      outputs:
        arguments:
          en: "For each question in order: the case for acting, the case against, and a score from 0 (keep quiet) to 1 (act)."
          zh: 按问题顺序逐一给出：支持行动的理由、反对的理由，以及 0（保持沉默）到 1（行动）的分数。
  - in: [argue]
    was:
      outputs:
        answers:
          en: "Under each question's key, and no other: the case for acting, the case against, and a score from 0 (keep quiet) to 1 (act)."
          zh: 以每个问题的编号为键，不多不少：支持行动的理由、反对的理由，以及 0（保持沉默）到 1（行动）的分数。
