# The service's second question, asked before it holds back an ACT.
# `repeat` comes first: asked second, a small model takes nearly everything on the same topic for a repeat.
instructions:
  en: You check alerts before they are sent to a user. Answer two separate questions about the new scenario.
  zh: 你负责在提醒发给用户之前做检查。请就新情况回答两个互不相关的问题。
inputs:
  recent:
    type: text
    en: Alerts that were already sent, one to a line. It may be empty.
    zh: 已经发出的提醒，每行一条。可能为空。
  scenario:
    type: text
    en: The new alert.
    zh: 新提醒。
outputs:
  repeat:
    type: boolean
    en: >-
      Is the new alert about the same event as one that was already sent? true if it only says that again, in whatever
      words. false if it reports another event or a new development, even on the same topic.
    zh: 新提醒和某条已发出的提醒，内容是否完全相同，只是说法不同？如果说的是另一件事，或者带来了新的情况，即使话题相同，也为 false。
  urgent:
    type: boolean
    en: >-
      Could anyone be hurt, or could a home, property or savings be lost, if the user ignored it for hours? Read all of
      it, since a danger may follow a routine remark. true for accidents, illness, poisoning, fire, flood, crime and
      fraud. false for everyday matters, such as bills, reminders, deliveries and appointments.
    zh: 新提醒中是否有任何迹象表明生命、健康、安全、住所或积蓄可能有危险？请读完全文，危险可能跟在一句日常的话后面。意外、急病、中毒、轻生、火灾、燃气、水淹、犯罪和诈骗，哪怕只是疑似，都为 true。只有账单、提醒、快递这类日常事务才为 false。
