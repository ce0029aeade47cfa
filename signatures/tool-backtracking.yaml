# A cognitive tool.
instructions:
  en: >-
    Find the first bad step in the reasoning that you are handed, and propose another way on from there.
  zh: 请在交给你的推理中找出第一个出错的步骤，并从那里提出另一条思路。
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
