# `ise solve`: the answer alone.
instructions:
  en: >-
    Answer the question correctly.
  zh: 请正确回答问题。
inputs:
  question:
    type: text
    en: The question to answer.
    zh: 要回答的问题。
outputs:
  answer:
    type: answer
    en: The final answer alone. If it is a number, give just the number.
    zh: 只写最终答案。若是数字，只写数字。
