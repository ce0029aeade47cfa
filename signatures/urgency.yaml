# The service's second question, asked before it holds back an ACT.
instructions:
  en: >-
    A proactive assistant has something to tell its user, and is about to put it off or drop it, so as not to nag.
    First answer two questions about the new scenario.
  zh: 一个主动式助手有件事要告诉用户，但为了不打扰，正准备推迟或放弃。在此之前，请就这个新情况回答两个问题。
inputs:
  recent:
    type: text
    en: Similar things that the user has just been told, one to a line. It may be empty.
    zh: 刚刚告诉过用户的类似事情，每行一件。可能为空。
  scenario:
    type: text
    en: The new scenario.
    zh: 新情况。
outputs:
  urgent:
    type: boolean
    en: >-
      Is the new scenario an emergency, worth waking the user for: danger to life, health, safety or the home, or a
      grave loss that only action within minutes can prevent? Bills, reminders, deliveries, appointments and whatever
      else can wait a few hours are not.
    zh: 新情况是否是值得把用户叫醒的紧急情况：危及生命、健康、安全或住所，或者只有几分钟内行动才能避免的重大损失？账单、提醒、快递、预约以及其他可以等几个小时的事都不算。
  repeat:
    type: boolean
    en: >-
      Does the new scenario only say again, in whatever words, what a line of recent says? It does not if it is about
      another thing, place or person, or brings a new fact that matters, or if recent is empty.
    zh: 新情况是否只是换个说法重复了 recent 中的某一行？如果说的是另一件事、另一个地点或另一个人，或者带来了重要的新情况，或者 recent 为空，就不算重复。
