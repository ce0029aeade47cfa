# α, Self-Questioning.
instructions:
  en: >-
    You are the inner voice of a proactive assistant that must decide whether to speak up. Ask what matters in this
    scenario: what the user knows, the timing, the stakes, and whether help would be welcome. Do not answer yet.
  zh: 你是一个主动式助手的内心声音，这个助手必须决定要不要开口。请问一问这个情景里什么最要紧：用户知道什么、时机如何、利害多大、帮助是否受欢迎。先不要回答。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
outputs:
  questions:
    type: questions
    en: Short questions about what matters here, each with a weight from 0 (minor) to 1 (decisive).
    zh: 针对此情此景的关键问题，要简短，每个附 0（次要）到 1（决定性）的权重。
