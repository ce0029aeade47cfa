# A cognitive tool.
instructions:
  en: >-
    Check the reasoning that you are handed for flaws, wrong assumptions and missed constraints. Say so if it holds.
  zh: 请检查交给你的推理有无漏洞、错误假设或遗漏的约束。若推理成立，也请说明。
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
