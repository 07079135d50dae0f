use super::{answer, open, rows};

#[test]
fn a_stack_trace_continues_its_entry() {
    let log = open(
        "t.log",
        "2024-03-09 14:00:00,120 INFO [main] started, no error\n\
         2024-03-09 14:00:01,000 ERROR request from 10.0.0.7 failed\n\
         Error: ERROR in handler\n    at ERROR (app.js:1)\n\n\
         2024-03-09 15:00:02,000 [warning] slow\n\
         2024-03-09 15:00:03,000 \x1b[33mWARN\x1b[0m slower\n",
    );
    assert_eq!(rows(&log, "SELECT * FROM t").columns, ["line", "time", "level", "ip", "message", "text"]);
    assert_eq!(answer(&log, "SELECT level FROM t"), "INFO; ERROR; NULL; NULL; NULL; WARNING; WARN");
    let trace = open("t.log", "2024-03-09 14:00:00 Stack trace: a\n2024-03-09 14:00:01 INFO b\n");
    assert_eq!(answer(&trace, "SELECT level FROM t"), "NULL; INFO");
    assert_eq!(answer(&log, "SELECT ip, message FROM t WHERE line = 2"), "10.0.0.7 | request from 10.0.0.7 failed");
}

#[test]
fn times_are_sortable() {
    for (line, time) in [
        ("2024-03-09T14:00:05.25+01:00 up", "2024-03-09 14:00:05.25"),
        ("INFO 2024/03/09 14:00:05 up", "2024-03-09 14:00:05"),
        ("[Sat Mar 09 14:00:05 2024] [notice] up", "2024-03-09 14:00:05"),
        ("Mar 9, 2024 2:00:05 PM up", "2024-03-09 14:00:05"),
        ("Mar  9 14:00:05 host cron[1]: up", "03-09 14:00:05"),
        ("240309 140005 148 INFO up", "2024-03-09 14:00:05"),
        ("20240309-14:0:5:7|up", "2024-03-09 14:00:05.007"),
        ("25/03/2024 14:00:05 up", "2024-03-25 14:00:05"),
        ("24/03/28 14:10:40 INFO up", "2024-03-28 14:10:40"),
        ("1709992805.100 up", "2024-03-09 14:00:05"),
    ] {
        assert_eq!(answer(&open("t.log", line), "SELECT time, hour(time) FROM t"), format!("{time} | 14"), "{line}");
    }
}

#[test]
fn two_logs_are_ordered_by_the_moment_and_their_measures_are_columns() {
    let a = b"2024-03-09T14:00:00+02:00 a took 90 ms\n2024-03-09T14:00:01+02:00 a took 100ms\n";
    let logs = super::try_open(&[("a.log", a), ("b.log", b"2024-03-09T13:00:00Z b\n")]).unwrap();
    assert_eq!(
        answer(&logs, "SELECT (SELECT max(time) FROM a) < time, (SELECT max(took_ms) FROM a) FROM b"),
        "1 | 100"
    );
}

#[test]
fn known_formats_get_their_own_columns() {
    let syslog = open("syslog", "Mar  9 14:00:05 host sshd(pam_unix)[42]: error: refused 2001:db8::1 port 22\n");
    assert_eq!(answer(&syslog, "SELECT process, pid, level, ip FROM syslog"), "sshd | 42 | ERROR | 2001:db8::1");

    let access = open(
        "access.log",
        "10.0.0.1 - - [09/Mar/2024:14:00:05 -0700] \"GET /error HTTP/1.1\" 404 512 \"-\" \"curl\"\n\
         10.0.0.2 - - [09/Mar/2024:14:00:06 -0700] \"POST /a HTTP/1.1\" 200 -\n",
    );
    assert_eq!(
        answer(&access, "SELECT time, ip, method, path, status, bytes FROM access"),
        "2024-03-09 14:00:05 | 10.0.0.1 | GET | /error | 404 | 512; \
         2024-03-09 14:00:06 | 10.0.0.2 | POST | /a | 200 | NULL"
    );

    let fields = open("t.log", "level=info msg=\"a b\" took=9ms status=200\nlevel=error msg=c took=100ms status=500\n");
    assert_eq!(
        answer(&fields, "SELECT level, message, status FROM t ORDER BY took"),
        "INFO | a b | 200; ERROR | c | 500"
    );
}

#[test]
fn the_description_shows_levels_and_the_lines_asked_about() {
    let mut text = String::new();
    for (count, entry) in
        [(9, "INFO sent"), (8, "INFO got"), (7, "INFO idle"), (6, "INFO woke"), (2, "ERROR timeout on")]
    {
        for number in 0..count {
            text += &format!("2024-03-09 14:00:00 {entry} job-{number}\n");
        }
    }
    let description = open("t.log", &text).describe("How many timeouts?").unwrap();
    assert!(description.contains("'INFO' 30×, 'ERROR' 2×"), "{description}");
    assert!(description.contains("2× 2024-03-09 14:00:00 ERROR timeout on job-0"), "{description}");
}
