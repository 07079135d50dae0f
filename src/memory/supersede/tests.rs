use super::*;

/// Each line is an old memory and a new one.
fn misjudged(pairs: &str, expected: bool, replaces: fn(&str, &str) -> bool) -> Vec<&str> {
    let is_wrong = |line: &&str| line.split_once(" -> ").is_none_or(|(old, new)| replaces(new, old) != expected);
    pairs.lines().map(str::trim).filter(is_wrong).collect()
}

#[test]
fn a_denial_or_a_new_value_supersedes() {
    let pairs = "I prefer window seats. -> No more window seats.
        I prefer window seats when I fly. -> No more window seats, I prefer aisle seats now.
        I prefer window seats on flights. -> I now prefer aisle seats on flights.
        The user prefers window seats. -> The user no longer wants window seats.
        I like window seats. -> Don't book me window seats.
        I like window seats. -> Stop booking window seats.
        I like window seats, they have a view. -> I do not like window seats any longer.
        Always book window seats. -> I don't want window seats anymore.
        Always book window seats. -> Always book aisle seats.
        No more window seats. -> I prefer window seats.
        I prefer window seats. -> I like window seats!
        I prefer red wine. -> I prefer white wine.
        I prefer tea over coffee. -> I prefer coffee over tea.
        I drink coffee. -> I gave up coffee.
        I'm vegetarian. -> I am no longer a vegetarian.
        I'm vegetarian. -> I'm vegan now.
        I prefer tabs. -> Actually I prefer spaces.
        Always use tabs for indentation. -> Use spaces for indentation instead of tabs.
        Always answer in French. -> Always answer in English.
        Always answer in French. -> From now on, answer in German.
        I use npm. -> I switched from npm to pnpm.
        I use Vim. -> I use Emacs now.
        I drive a Honda. -> I now drive a Toyota.
        I live in Bern. -> I moved to Basel.
        I live in Bern. -> I moved from Bern to Basel.
        I work at Initech. -> I work at Globex.
        I have 2 children. -> I have 3 children.
        Call me Sam. -> Call me Samuel.
        My manager is Alice. -> My manager is Bob Stone.
        My favourite colour is green. -> My favourite colour is dark blue.
        My phone number is 555 1234. -> My new phone number is 555 9876.
        My email is a@old.com. -> My email has changed to b@new.org.
        My wife likes sushi. -> My wife hates sushi.
        Anna plays tennis. -> Anna no longer plays tennis.
        We deploy on Fridays. -> We shouldn't deploy on Fridays.
        We use Python 3.11. -> We use Python 3.12.
        The staging server listens on port 8080. -> The staging server listens on port 9090.
        The standup is on Monday. -> The standup is on Thursday.
        The standup is at 9:30. -> The standup has moved to 10:00.
        The default branch is master. -> The default branch is main.
        我喜欢靠窗的座位。 -> 我不再喜欢靠窗的座位。
        我更喜欢靠窗的座位 -> 我更喜欢靠过道的座位
        我喜欢吃辣。 -> 我现在不吃辣了。
        我住在成都。 -> 我搬到杭州了。
        我的邮箱是a@old.com -> 我的邮箱是b@new.org
        我的经理是张伟 -> 我的经理是李娜
        我最喜欢的颜色是蓝色 -> 我最喜欢的颜色是红色
        请用中文回答。 -> 以后请用英文回答。
        I don't like cilantro. -> Turns out I do like cilantro.
        I smoke a pack a day. -> I quit smoking.
        The backend uses MySQL. -> We migrated the backend to Postgres.
        Launch date is March 15. -> Launch has slipped to April 2.
        Always cc Laura on client emails. -> Stop cc'ing Laura on client emails.
        Give me temperatures in Fahrenheit. -> Show temperatures in Celsius please.
        The cache expires after 30 minutes. -> The cache expires after two hours.
        The upload limit is 500 MB. -> The upload limit is 2 GB.
        I take 5 mg of melatonin at night. -> I take 3 mg of melatonin at night.
        A release needs two reviewers to sign. -> A release needs three reviewers to sign.
        The fee is 40 euros. -> The fee went up to 45 euros.
        Caching is enabled in staging. -> Caching is disabled in staging.
        组会在周二上午开 -> 组会在周五下午开
        我有车 -> 我没有车了";
    assert_eq!(misjudged(pairs, true, replaces), [""; 0]);
}

#[test]
fn facts_that_only_look_alike_both_stay() {
    let pairs = "The staging server listens on port 8080. -> The billing server listens on port 9090.
        I am allergic to peanuts. -> I am allergic to shellfish.
        I am allergic to peanuts. -> I am now allergic to shellfish.
        I am allergic to nuts and eggs. -> I am not allergic to nuts.
        My son is allergic to nuts. -> I am not allergic to nuts.
        Anna's birthday is in May. -> Ben's birthday is in June.
        Anna likes jazz. -> Ben doesn't like jazz.
        Alice uses Vim. -> I don't use Vim.
        Alice plays tennis. -> I don't play tennis.
        Ticket OPS-4412 is closed. -> Ticket OPS-4413 is closed.
        Locker 7 holds the coats. -> Locker 8 holds the coats.
        Meeting room 4 holds ten people. -> Meeting room 5 holds ten people.
        I take 5 mg of melatonin in the morning. -> I take 3 mg of melatonin at night.
        Caching is enabled in staging. -> Caching is disabled in production.
        I like coffee. -> I like tea.
        I like C++. -> I like C#.
        I prefer window seats on trains. -> I prefer aisle seats on flights.
        I prefer window seats. -> Actually I prefer tea.
        I prefer short answers. -> I prefer German answers.
        I prefer tea in the morning. -> I prefer tea in the evening.
        I speak German. -> I actually speak French too.
        I speak German. -> I now speak French.
        I take the bus to work. -> I hate work.
        I eat fish. -> I no longer eat raw fish.
        I drink coffee. -> I no longer drink coffee after 3pm.
        I don't drink coffee after 3pm. -> I drink coffee.
        I don't use Python. -> I like Python.
        I use Slack. -> I use Python now.
        We use Postgres in production. -> We use Redis in production.
        Use ruff for Python. -> Use pytest for Python.
        Use tabs for Makefiles. -> Use spaces for Python instead of tabs.
        My manager is Alice. -> My manager is on leave.
        The server is in Frankfurt. -> The server is slow.
        I work at Google. -> I work at home.
        I own example.com. -> I own example.org.
        I maintain src/parser.rs. -> I maintain src/lexer.rs.
        I go to the gym on Monday. -> I go to the gym on Thursday.
        I visited Paris in 2019. -> I visited Paris in 2021.
        I live in Bern, and I have a dog. -> I moved to Basel.
        My sister lives in Bern. -> I moved to Basel.
        The staging server listens on port 8080. -> The billing server now listens on port 9090.
        We moved the blog to Ghost. -> We moved the shop to Shopify.
        The backend team meets in room 4. -> We migrated the backend to Postgres.
        The app supports Google login. -> The app now supports Apple login.
        Alice uses Vim. -> I no longer use Vim.
        Anna plays tennis. -> Ben no longer plays tennis.
        I eat fish and eggs. -> I no longer eat fish.
        Windows installers get signed nightly. -> I'm done with the window.
        我女儿喜欢吃辣 -> 我不吃辣
        我对花生过敏 -> 我现在对海鲜过敏
        我喜欢吃苹果 -> 我现在也喜欢吃香蕉
        我喜欢喝奶茶 -> 我不喜欢喝茶
        我喜欢蜜蜂 -> 我喜欢蜂蜜
        我喜欢红茶 -> 我特别喜欢茶";
    assert_eq!(misjudged(pairs, false, replaces), [""; 0]);
}

#[test]
fn likeness_of_meaning_counts_only_for_a_change_of_the_same_subject() {
    let changed = "I drive a Honda Civic. -> Sold the Civic and bought a Subaru.
        My GP is Dr Okafor. -> Dr Lindqvist is my GP now.
        I take 10mg of lisinopril. -> My lisinopril was raised to 20mg.";
    let both = "I like Thai food. -> I like Mexican food.
        I like tea. -> I no longer drink coffee.
        I drink coffee. -> I no longer drink coffee after 3pm.
        I am allergic to peanuts. -> I am now allergic to shellfish.
        I speak German. -> I now speak French.
        My sister lives in Bern. -> I moved to Basel.
        I live in Bern. -> My sister moved to Basel.
        Alice uses Vim. -> I no longer use Vim.
        Anna plays tennis. -> Ben no longer plays tennis.
        My car insurance is with Axa. -> I moved my home insurance to Zurich.
        The shop uses Django 4. -> We upgraded the blog to Django 5.
        Use tabs for Makefiles. -> Use spaces for Python from now on.
        The staging server listens on port 8080. -> The billing server now listens on port 9090.
        The staging server is in Paris. -> The billing server moved to Frankfurt.";
    assert_eq!([misjudged(changed, true, may_replace), misjudged(both, false, may_replace)], [[""; 0]; 2]);
}

#[test]
fn hardly_any_of_a_thousand_different_facts_supersedes_another() {
    let lines =
        crate::eval::recall::BUILT_IN.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let facts: Vec<_> =
        lines.filter_map(|line| line["memory"].as_str().map(|text| (text.to_owned(), Reading::of(text)))).collect();
    let pairs = facts.iter().enumerate().flat_map(|(index, new)| facts[..index].iter().map(move |old| (new, old)));
    let wrong: Vec<_> =
        pairs.filter(|(new, old)| supersedes(&new.1, &old.1)).map(|(new, old)| (&new.0, &old.0)).collect();
    assert!(facts.len() == 1000 && wrong.len() <= 2, "{} {:#?}", wrong.len(), &wrong[..wrong.len().min(40)]);
}
