//! A support agent with one tool: `cargo run --release --example support -- "Can I get a refund for order 1042?"`

use sconce::{Agent, Event, Model, Tool};

const REFUND_DAYS: u32 = 30;
/// Each order's number, item and age in days.
const ORDERS: [(u32, &str, u32); 2] = [(1042, "a desk lamp", 12), (977, "a kettle", 64)];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The order's number
    order: u32,
}

fn check_refund(Order { order }: Order) -> Result<String, String> {
    let (_, item, age) =
        ORDERS.iter().find(|(number, ..)| *number == order).ok_or(format!("there is no order {order}"))?;
    Ok(match *age <= REFUND_DAYS {
        true => format!("Order {order}, {item}, can be refunded."),
        false => format!("Order {order}, {item}, can't be refunded, because it is over {REFUND_DAYS} days old."),
    })
}

fn main() -> Result<(), sconce::Error> {
    let question = std::env::args().nth(1).unwrap_or("Can I get a refund for order 1042?".into());
    let model = Model::load_default()?;
    let mut agent = Agent::builder(&model)
        .instructions(
            "You answer the customers of a small shop, briefly and politely. Never promise a refund without checking.",
        )
        .tool(Tool::new("check_refund", "Check whether an order can be refunded.", check_refund))
        .build()?;
    let answer = agent.run(&question, |event| {
        if let Event::ToolCall { name, arguments, .. } = event {
            eprintln!("> {name} {arguments}");
        }
    })?;
    println!("{}", answer.text);
    Ok(())
}
