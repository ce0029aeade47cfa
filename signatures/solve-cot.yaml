# `ise solve`: free reasoning, then the answer.
instructions:
  en: >-
    Answer the question correctly. Think it through step by step first.
  zh: 请正确回答问题。请先一步一步想清楚。
inputs:
  question:
    type: text
    en: The question to answer.
    zh: 要回答的问题。
outputs:
  reasoning:
    type: paragraph
    en: Your reasoning, step by step.
    zh: 你一步一步的推理。
  answer:
    type: answer
    en: The final answer alone. If it is a number, give just the number.
    zh: 只写最终答案。若是数字，只写数字。
