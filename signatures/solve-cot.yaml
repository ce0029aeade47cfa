# `ise solve`: free reasoning, then the answer.
instructions:
  en: >-
    Answer the question correctly. Give a worked solution first.
  zh: 请正确回答问题。请先给出解题过程。
inputs:
  question:
    type: text
    en: The question to answer.
    zh: 要回答的问题。
outputs:
  reasoning:
    type: paragraph
    en: A worked solution that a reader could check.
    zh: 可供读者核对的解题过程。
  answer:
    type: answer
    en: The final answer alone. If it is a number, give just the number.
    zh: 只写最终答案。若是数字，只写数字。
