# A cognitive tool.
instructions:
  en: >-
    Bring up similar problems and how they were settled, and say what carries over. Use the related cases if there are
    any. Do not solve this problem.
  zh: 请回想类似的问题及其解决办法，并说明哪些可以借鉴。若给出了相关案例，请加以利用。不要求解本题。
inputs:
  problem:
    type: text
    en: The problem or scenario that is being worked on.
    zh: 正在处理的问题或情景。
  request:
    type: text
    en: What you are asked to help with, and any reasoning so far.
    zh: 请你协助的内容，以及目前为止的推理。
  related:
    type: list
    en: Similar scenarios with their right decisions, if any are known.
    zh: 已知的类似情景及其正确决定（如有）。
outputs:
  result:
    type: paragraph
    en: Your findings.
    zh: 你的发现。
