# `ise solve`: one step of the cognitive tools loop.
instructions:
  en: >-
    Answer the question correctly. At each step, pick one tool or finish. understand_question breaks the problem into
    its parts; recall_related brings up similar problems; examine_answer checks your reasoning; backtracking finds the
    first bad step and another way on. Use a tool only where it helps, and state your best answer so far at every
    step.
  zh: 请正确回答问题。每一步选用一个工具，或者结束。understand_question 拆解问题；recall_related 回想类似的问题；examine_answer 检查你的推理；backtracking 找出第一个出错的步骤并另寻思路。只在有帮助时使用工具，并且每一步都给出你目前最好的答案。
inputs:
  question:
    type: text
    en: The question to answer.
    zh: 要回答的问题。
  steps:
    type: list
    en: Your earlier steps, with what each tool answered.
    zh: 你先前的步骤，以及各工具的回答。
  steps_left:
    type: integer
    en: How many more tools you may use. At 0, finish.
    zh: 你还能使用几次工具。为 0 时必须结束。
outputs:
  thought:
    type: paragraph
    en: Where your reasoning stands, and what it still needs.
    zh: 你的推理进展到哪里，还缺什么。
  action:
    type: action
    en: The tool to use next, or finish.
    zh: 下一步使用的工具，或 finish。
  request:
    type: paragraph
    en: All that the tool needs to know of your reasoning, since it cannot see your steps. Write "none" when you finish.
    zh: 工具看不到你的步骤，请写明它需要了解的全部推理。结束时写“无”。
  answer:
    type: answer
    en: The final answer alone. If it is a number, give just the number.
    zh: 只写最终答案。若是数字，只写数字。
