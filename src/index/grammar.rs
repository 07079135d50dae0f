//! What the nodes of the supported grammars mean. Their names rarely clash, so one table serves them all.

use tree_sitter::Node;

/// What a node defines, if anything.
pub fn kind_of(node: Node) -> Option<&'static str> {
    let has_body = || node.child_by_field_name("body").is_some();
    let holds_function = || value_of(node).is_some_and(is_anonymous_function);
    Some(match node.kind() {
        "function_definition" | "function_item" | "function_signature_item" | "function_declaration" => "function",
        "generator_function_declaration" | "function_signature" | "constructor_declaration" => "function",
        "method_definition" | "method_declaration" | "method_signature" | "method_elem" => "function",
        "abstract_method_signature" => "function",
        "class_definition" | "class_declaration" | "abstract_class_declaration" | "record_declaration" => "class",
        "struct_item" | "union_item" => "struct",
        "struct_specifier" | "union_specifier" if has_body() => "struct",
        "class_specifier" if has_body() => "class",
        "enum_item" | "enum_declaration" => "enum",
        "enum_specifier" if has_body() => "enum",
        "trait_item" => "trait",
        "interface_declaration" | "annotation_type_declaration" => "interface",
        "impl_item" => "impl",
        "mod_item" | "internal_module" | "namespace_definition" if has_body() => "module",
        "type_item" | "type_alias_declaration" | "type_spec" | "type_alias" | "type_definition" => "type",
        "macro_definition" | "preproc_function_def" => "macro",
        "const_item" | "static_item" | "const_spec" | "preproc_def" => "constant",
        "enum_variant" | "enumerator" | "enum_constant" | "enum_assignment" => "constant",
        "variable_declarator" | "assignment_expression" | "pair" if holds_function() => "function",
        "field_definition" | "public_field_definition" if holds_function() => "function",
        "assignment" | "assignment_expression" | "variable_declarator" | "var_spec" | "init_declarator" => "variable",
        "field_declaration" | "field_definition" | "public_field_definition" | "property_signature" => "variable",
        _ => return None,
    })
}

pub fn is_anonymous_function(node: Node) -> bool {
    matches!(node.kind(), "arrow_function" | "function_expression" | "generator_function" | "func_literal")
}

/// Descends through declarators, pointers and type arguments to the bare name.
pub fn name_of(mut node: Node) -> Option<Node> {
    while node.named_child_count() > 0 && !matches!(node.kind(), "destructor_name" | "operator_name") {
        node = match node.kind() {
            "impl_item" | "generic_type" | "reference_type" => node.child_by_field_name("type"),
            "pointer_type" | "parenthesized_declarator" | "reference_declarator" => node.named_child(0),
            _ => ["name", "declarator", "left", "property", "key"]
                .iter()
                .find_map(|field| node.child_by_field_name(field)),
        }?;
    }
    Some(node)
}

/// The `Type` of a definition whose name is written `Type::name`.
pub fn scope_of(node: Node) -> Option<Node> {
    let declarators = std::iter::successors(node.child_by_field_name("declarator"), |outer| {
        outer
            .child_by_field_name("declarator")
            .or(outer.named_child(0).filter(|_| outer.kind() == "reference_declarator"))
    });
    declarators.last()?.child_by_field_name("scope")
}

/// The right side of an assignment or declaration.
pub fn value_of(node: Node) -> Option<Node> {
    node.child_by_field_name("value").or_else(|| node.child_by_field_name("right"))
}
