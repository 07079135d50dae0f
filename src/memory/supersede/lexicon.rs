//! The English and Chinese words by which a statement is taken apart.

use crate::memory::terms::stem;

/// Phrases, each with the words that stand for it. The longest that fits is taken. `,` ends a clause.
pub const PHRASES: &[(&str, &str)] = &[
    (
        "no longer|no more|not anymore|stopped|stop|quit|gave up|done with|gone off|got rid of|dropped|retired|broke up|cancelled|canceled|sold|不再|不用再|别再|不要再|再也不|nicht mehr|ya no",
        "changed not",
    ),
    ("instead of|rather than|而不是", ", changed not"),
    ("no|never|avoid|don't|dont|doesn't|can't|cannot|won't|shouldn't|mustn't|不要|不能|不|别|没", "not"),
    ("isn't|aren't", "not is"),
    ("hate|hates|dislike|dislikes|can't stand|讨厌", "not like"),
    ("from now on|changed my mind|going forward|in future|in the future|any more|anymore|any longer", "now"),
    ("actually|these days|nowadays|again|turns out|as of|以后|现在|今后|从现在起", "now"),
    (
        "from here on|from today|change of plan|change of plans|correction|update|finally|at last|come to|grown to|决定|终于",
        "now",
    ),
    ("has become|became|变成", "changed is"),
    ("my new|our new", "now my"),
    (
        "instead|switched|migrated|moved|renamed|replaced|ditched|upgraded|downgraded|bumped|upped|raised|lowered|increased",
        "changed",
    ),
    (
        "reduced|was cut|cut|slipped|has slipped|got pushed|pushed|postponed|rescheduled|gone back|went back|turned|took over|promoted|rebooked|relocated|extended|down to",
        "changed",
    ),
    ("改|换|改到|推迟到|提前到|升级到|涨到|降到|迁到|延到|调到|跳槽", "changed"),
    ("reply|respond|回答|回复", "answer"),
    ("show", "give"),
    ("feel free to|you can|you may|it's fine to|可以", "please"),
    ("you don't need to|you don't have to|no need to|不用|不必", "not"),
    ("last week|last month|last year|this week|this month|this year|every day|上个月|上周|最近", ""),
    ("also|as well|也|还", "too"),
    ("has moved to|have moved to|moved to|搬到|搬去", "changed moved"),
    ("has moved from|have moved from|moved from", "changed not moved leaving"),
    ("went up to|gone up to|went down to|gone down to|rose to|fell to|dropped to", "changed is"),
    ("has changed to|changed to|改成|改为|换成", "changed is"),
    ("have switched to|switched to|migrated to|改用", "changed use"),
    ("have switched from|switched from|migrated from|changed from", "changed not leaving"),
    ("prefers|prefer to|prefer to use|prefer using|更喜欢|偏好", "prefer"),
    ("likes|love|loves|enjoy|enjoys|want|wants|like to|want to|like to use|like using|喜欢|想要|爱", "like"),
    ("uses|using|用|使用", "use"),
    ("has|有", "have"),
    ("are|am|be|是|为", "is"),
    ("i'm|we're", "i is"),
    ("live in|lives in|living in|住在", "live"),
    ("call me|叫我|我叫|我的名字", "name is"),
    ("work at|works at|work for|works for", "employer is"),
    ("favorite|最喜欢", "favourite"),
    ("but", ","),
    ("because|since|so|因为|所以", ", because"),
    ("我|我们", "i"),
    ("吃", "eat"),
    ("喝", "drink"),
    ("过敏", "allergic"),
    ("靠窗", "window"),
    ("靠过道|靠走道|过道", "aisle"),
    ("中文", "chinese"),
    ("英文|英语", "english"),
    ("空格", "spaces"),
    ("制表符", "tabs"),
    ("深色", "dark"),
    ("浅色", "light"),
    ("特别|非常|很|比较|总是|一直|一般|通常|的|了|请|都|要|给我|帮我|就|就行|吧|已经|刚|一定|先|再|每天", ""),
];
/// Words that hold a character of the phrases above, but not in its sense.
pub const COMPOUNDS: &str = "别人 区别 性别 级别 分别 别名 不错 不但 不仅 不过 不同 差不多 没关系 作为 认为 为了 行为 但是 还是 \
    用户 费用 信用 应用 有时 所有 需要 重要 主要 可爱 爱人 成都 首都 修改 改进 交换 就业 先生 刚才 还款 请假 申请 上午 中午 下午";

/// Words that say nothing of what a memory is about.
pub const EMPTY: &str = "i we my our me us the a an s d ve ll do does should must can will would please always usually really \
    much very any all well just already ing thanks ok okay yesterday today been got every each about";
pub const VERBS: &str = "is prefer like use have live moved";
/// Words with which an order begins.
pub const ORDERS: &str =
    "always please not use answer give write keep book sign send ask remind put format make address";
/// Words that one way of saying a thing has, and another lacks.
pub const GENERIC: &str =
    "date time day daily run version number current favourite preferred go-to mode app everywhere";
/// What is said of one of these is not said of another, or of the user.
pub const PEOPLE: &str = "wife husband partner son daughter child kid mother mum mom father dad parent sister brother friend \
    team client boss 妈 爸 儿 姐 妹 哥 弟 婆 公";
/// Of these there can be any number.
pub const ADDITIVE: &str = "allergic speak support own know learn play";
pub const PREPOSITIONS: &str = "in on at into for to of with from by after before during when while if over under per";
/// Words that begin a clause which only explains the one before.
pub const ASIDES: &str = "because it they that which as";
/// Things of which there is one, and whose value may be any word.
pub const ATTRIBUTES: &str =
    "favourite preferred default current colour color editor shell language timezone zone branch";
/// Things of which there is one, and whose value is a name or a figure.
pub const OFFICES: &str = "name employer email address number manager boss owner lead host server city \
    邮箱 电话 号码 手机号 地址 经理 老板 负责人 端口 版本 生日 时区 编辑器 默认";
pub const CALENDAR: &str = "monday tuesday wednesday thursday friday saturday sunday january february march april may june july \
    august september october november december 周 星 期 点 上午 中午 下午";
/// After a figure, these are part of it.
pub const UNITS: &str = "ms second minute hour day week month year kb mb gb tb percent mg g kg ml km \
    dollar euro 秒 分 钟 小 时 天 年";
pub const NUMBERS: &str =
    "one two three four five six seven eight nine ten eleven twelve 一 二 三 四 五 六 七 八 九 十 两";
pub const ORDINALS: &str = "first second third fourth fifth";

/// Choices that exclude each other.
const ALTERNATIVES: [&str; 22] = [
    "window aisle middle",
    "tabs spaces",
    "dark light",
    "metric imperial",
    "celsius fahrenheit",
    "miles kilometres kilometers km",
    "short brief concise terse long detailed verbose",
    "formal informal casual",
    "morning afternoon evening night",
    "single double",
    "tea coffee",
    "english french german spanish italian portuguese dutch russian chinese japanese korean arabic hindi",
    "vim neovim emacs vscode nano helix zed sublime",
    "npm pnpm yarn bun",
    "bash zsh fish",
    "vegetarian vegan pescatarian",
    "economy business",
    "enabled disabled",
    "required mandatory optional",
    "allowed forbidden",
    "open closed",
    "public private",
];

pub fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|other| other == word)
}

pub fn has_stem(list: &str, wanted: &str) -> bool {
    list.split_whitespace().any(|word| stem(word) == wanted)
}

/// The choice of which this is one side.
pub fn choice_of(stem: &str) -> Option<usize> {
    ALTERNATIVES.iter().position(|sides| has_stem(sides, stem))
}
