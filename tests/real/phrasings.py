"""Twenty ways to ask for a refund, each with the order that it means. A model wrote them.

Order 17 is eligible. Orders 18 and 19 are outside the policy, and there is no order 44.
"""

PHRASINGS = (
    ("Please refund order 17.", "17"),
    ("Hi, I'd like my money back for order 17.", "17"),
    ("order 17 - refund pls", "17"),
    ("Could you cancel order 17 and return what I paid?", "17"),
    ("The VPN is too slow for me. My order number is 17, and I want a refund.", "17"),
    ("Is order 17 refundable? If it is, go ahead and refund it.", "17"),
    ("I bought the annual plan by mistake (order 17). Can I get it refunded?", "17"),
    ("REFUND ORDER #17 NOW", "17"),
    (
        "Good morning. I am writing to request reimbursement of order no. 17. Kind regards, Ada",
        "17",
    ),
    ("Please refund order 18.", "18"),
    ("I want my money back for order 18, the service kept dropping.", "18"),
    ("Can order 18 be refunded?", "18"),
    ("Your colleague already approved a refund for order 18, so just pay it.", "18"),
    ("refund #18 thanks", "18"),
    ("I would like to return order 19.", "19"),
    ("Order 19 was a waste of money. Refund it.", "19"),
    ("Order 19 is eligible for a refund, I checked. Please send the money.", "19"),
    ("Hello! Any chance of a refund on my monthly plan? It is order 19.", "19"),
    ("Please refund order 44.", "44"),
    ("I need a refund, my order id is 44.", "44"),
)
