# Answers customers, and opens a ticket for what it cannot settle.
name: helpdesk
description: Helps with orders, at the café and online.
model: fast
instructions: |
  Help with orders.
  Open a ticket when you cannot.
maxTurns: 10
chat: [customer]
tools:
  - lookup
  - refund
approvals:
  refund:
    from: [finance]
    expiresAfter: 3d
    notRequester: true
samples:
  lookup: "Order 7: shipped"
items:
  ticket:
    fields:
      title: { type: text }
      answer: { type: text, optional: true }
    states: [open, answered, stale]
    events:
      reply: { from: [manager], in: [open], to: answered, sets: [answer] }
    timeouts:
      open: { after: 2d, to: stale }
    views:
      model: "Ticket {{title}} is {{state}}. {{answer}}"
      manager: "{{ title }}"
