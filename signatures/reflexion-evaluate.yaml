# Reflexion's self-evaluation. It has no label to go by.
instructions:
  en: >-
    A proactive assistant has decided whether to speak up. Imagine how the user would take that choice, and judge
    whether it is sound.
  zh: 一个主动式助手已就要不要开口作出结论。请设想用户会如何看待这个选择，并判断它是否妥当。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
  draft:
    type: text
    en: An earlier verdict, its probability of ACT, and its reason.
    zh: 先前的结论、其 ACT 概率和理由。
outputs:
  evaluation:
    type: remark
    en: How well the verdict would serve this user.
    zh: 该结论对这位用户是否妥当。
  sound:
    type: boolean
    en: true if the verdict can stand.
    zh: 若该结论站得住，则为 true。
