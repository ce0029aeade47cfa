# `ise solve`: the four cognitive operations in one reply.
instructions:
  en: >-
    Answer the question correctly. Work through four operations in order: understand the problem, recall related ones,
    examine a first answer, and backtrack if it has a flaw.
  zh: 请正确回答问题。依次完成四项操作：理解问题，回想类似的问题，检查初步答案，若有漏洞则回溯。
inputs:
  question:
    type: text
    en: The question to answer.
    zh: 要回答的问题。
outputs:
  understand_question:
    type: remark
    en: The problem's parts, key concepts and constraints.
    zh: 问题的组成部分、关键概念和约束条件。
  recall_related:
    type: remark
    en: Similar problems, and how they were settled.
    zh: 类似的问题，以及它们是如何解决的。
  examine_answer:
    type: paragraph
    en: A first answer, checked for flaws, wrong assumptions and missed constraints.
    zh: 给出初步答案，并检查其中的漏洞、错误假设和遗漏的约束。
  backtracking:
    type: remark
    en: The first bad step and a better way on from there, or that there is none.
    zh: 第一个出错的步骤及从那里起更好的思路；若没有也请说明。
  answer:
    type: answer
    en: The final answer alone. If it is a number, give just the number.
    zh: 只写最终答案。若是数字，只写数字。
