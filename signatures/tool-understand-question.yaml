# A cognitive tool.
instructions:
  en: >-
    Break the problem into its parts, key concepts and constraints. Do not solve it.
  zh: 请把问题拆解为组成部分、关键概念和约束条件。不要求解。
inputs:
  problem:
    type: text
    en: The problem or scenario that is being worked on.
    zh: 正在处理的问题或情景。
  request:
    type: text
    en: What you are asked to help with, and any reasoning so far.
    zh: 请你协助的内容，以及目前为止的推理。
outputs:
  result:
    type: paragraph
    en: Your findings.
    zh: 你的发现。
