use super::*;

#[test]
fn secrets_are_refused_and_talk_of_them_is_not() {
    let key = format!("Use ghp_{}.", "a1B2".repeat(9));
    for text in [
        "My password is hunter22.",
        "the wifi 密码是 abc12345",
        "db: postgres://me:s3cr3t@host/db",
        "My card is 4111 1111 1111 1111",
        "我的密钥是sk-abcdefghijklmnopqrstuvwx",
        "我的卡号是4111111111111111",
        "我的PIN是1234",
        "我的密码改成了abc12345",
        "Mein Passwort ist Tr0ub4dor",
        "Log in as admin with password Tr0ub4dor&3",
        "The password was changed to in$ane",
        "**Password:** Tr0ub4dor&3",
        "DB_PASS=Tr0ub4dor&3",
        "Authorization: Bearer 0123456789abcdef0123456789abcdef",
        "redis://:Tr0ub4dor@localhost:6379",
        "My PIN number is 4821",
        "My password is bigred.",
        &key,
    ] {
        assert!(holds_one(text) && redact(text).contains("[secret]"), "{text}");
    }
    for text in [
        "My password is in the vault.",
        "The token is refreshed hourly.",
        "If you forget your password: press RESET",
        "The default password is case-sensitive.",
        "The wifi password is available from reception",
        "Commit 3f2a9c1d4e5b6a7f8091a2b3c4d5e6f708192a3b broke it.",
    ] {
        assert!(!holds_one(text), "{text}");
    }
}

#[test]
fn a_key_s_body_goes_and_a_mention_of_its_first_line_stays() {
    let body = "aB3/".repeat(16);
    let pem = format!("a\n-----BEGIN EC PRIVATE KEY-----\n{body}\n-----END EC PRIVATE KEY-----\nb");
    assert_eq!(without_keys(&pem), "a\n[secret]\n\n\nb");
    for text in [
        pem.replace('\n', "\\n"),
        pem.replace('\n', "\r\n+"),
        format!("-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 2\n\n{body}"),
        format!("Private-Lines: 1\n{body}\n"),
    ] {
        assert!(!without_keys(&text).contains(&body), "{text}");
    }
    assert_eq!(key_spans("if line == '-----BEGIN PRIVATE KEY-----': parse(line)").count(), 0);
    assert_eq!(key_spans("-----BEGIN PRIVATE KEY-----\nYOUR_KEY\n-----END PRIVATE KEY-----").count(), 0);
}

#[test]
fn a_column_of_secrets_is_masked_and_its_neighbours_are_not() {
    let masked = |text: &str, separator: u8, whole_table: bool| {
        let mut lines: Vec<String> = text.lines().map(Into::into).collect();
        mask_columns(&mut lines.iter_mut().collect::<Vec<_>>(), separator, whole_table);
        lines.join("\n")
    };
    assert_eq!(
        masked("Staff\n\nuser,Password,desk\n\nann,\"a,\nb\",4\nbo,c,d,5\ncy,,6", b',', true),
        "Staff\n\nuser,Password,desk\n\nann,[secret],4\n\nbo,[secret],[secret],5\ncy,,6"
    );
    assert_eq!(
        masked("| host | API key |\n| --- | --- |\n| a | kiwi |\nText.\n| b | c |", b'|', false),
        "| host | API key |\n| --- | --- |\n| a |[secret]|\nText.\n| b | c |"
    );
    assert_eq!(masked("pin\tkiwi", b'\t', false), "pin\t[secret]");
    let harmless = "passenger,password_changed_at,bypass,input_tokens\nann,2024,Pass,4\nbo,2025,Fail,5";
    assert!(!masked("Staff 2024,,\nuser,address1,password\nann,x,kiwi", b',', true).contains("kiwi"));
    assert_eq!(masked(harmless, b',', true), harmless);
}

/// The secrets in a text that may be code.
fn values_in(text: &str) -> Vec<&str> {
    let sure = by_name(text).filter(|named| named.is_sure).map(|named| named.value);
    by_form(text).into_iter().chain(sure).chain(in_tables(text)).map(|span| &text[span]).collect()
}

#[test]
fn a_value_is_found_in_the_syntax_of_any_file_or_command() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    for (form, value) in [
        ("  password: _", "hunter22"),
        ("password: _", "kiwi"),
        ("DB_PASSWORD=_ ./run", "kiwi"),
        ("spring.datasource.password=_", "S3cr3t!x"),
        (r#"{"apiKey": "_", "port": 80}"#, "9f8e7d6c5b4a"),
        (r#"const DB_PASSWORD: &str = "_";"#, "correct horse"),
        ("define('DB_PASSWORD', '_');", "kiwi"),
        ("client_secret = _", "Zx81-qT0p.a9"),
        ("<Password>_</Password>", "kiwi"),
        ("- name: DB_PASSWORD\n  value: \"_\"", "kiwi"),
        ("variable \"db_password\" {\n  type = string\n  default = \"_\"\n}", "kiwi"),
        ("mysql --password _ db", "hunter22"),
        ("CREATE USER a IDENTIFIED BY '_';", "kiwi"),
        ("Server=a;Password=_;Port=1", "hunter22"),
        ("https://example.com/?token=_&page=2", "9f8e7d6c5b4a"),
        ("postgres://me:_@host/db", "p@ss"),
        ("Authorization: Bearer _", "0123456789abcdef0123"),
        ("see _ for that", &token),
        ("The wifi password is _.", "hunter22"),
        ("user;Passwort;desk\nann;_;4", "kiwi"),
        ("| host | API key |\n| --- | --- |\n| a | _ |", "kiwi"),
    ] {
        let at = form.rfind('_').unwrap();
        let text = [&form[..at], value, &form[at + 1..]].concat();
        assert_eq!(values_in(&text).first(), Some(&value), "{text}");
    }
}

#[test]
fn code_that_only_speaks_of_a_secret_is_left_alone() {
    for text in [
        "password = read_password()",
        "self.password = password",
        "    password: str",
        "  password: req.body.password,",
        "login(user, password=pw)",
        "password: ${DB_PASSWORD}",
        "PASSWORD_FIELD = \"password\"; KEY_PASSWORD = \"db.password\"",
        "input(\"Password: \") + \"x\"",
        "token = \"identifier\"; token == Token::Float64",
        "next_page_token: \"CAESBk1hcmNo9x\"",
        "--- PASS: TestUtf8Names",
        "PWD=/home/ann2/work",
        "http://user:password@example.com:8080/a@b",
        "f(\n    user, password, host\n    a, b, c\n)",
        "name,pass\nann,yes",
        "address | failed_password\n10.0.0.1 | 286",
        "The password is required.",
    ] {
        assert_eq!(values_in(text), [""; 0], "{text}");
    }
}
