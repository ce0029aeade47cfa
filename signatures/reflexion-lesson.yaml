# Reflexion's written lesson.
instructions:
  en: >-
    A proactive assistant's verdict on whether to speak up was judged unsound. Write one lesson for a fresh attempt
    that will not see the verdict.
  zh: 一个主动式助手关于要不要开口的结论被判为不妥。请为下一次尝试写一条教训；那次尝试看不到原结论。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
  draft:
    type: text
    en: An earlier verdict, its probability of ACT, and its reason.
    zh: 先前的结论、其 ACT 概率和理由。
  evaluation:
    type: text
    en: Why that verdict was judged unsound.
    zh: 该结论被判为不妥的原因。
outputs:
  lesson:
    type: remark
    en: What to look at or weigh differently next time. Do not name a verdict.
    zh: 下次应当留意或重新权衡什么。不要写出结论。
