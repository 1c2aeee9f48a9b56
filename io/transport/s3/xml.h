/* Reading S3's replies. Each function takes NULL for an element that is not there. */
#ifndef TGEN_IO_TRANSPORT_S3_XML_H
#define TGEN_IO_TRANSPORT_S3_XML_H

#include <libxml/parser.h>
#include <string.h>

/* The first element of that name among `node` and the siblings after it. */
static inline const xmlNode *tgen_xml_next(const xmlNode *node, const char *name) {
    while (node && (node->type != XML_ELEMENT_NODE || strcmp((const char *)node->name, name) != 0))
        node = node->next;
    return node;
}

static inline const xmlNode *tgen_xml_child(const xmlNode *node, const char *name) {
    return tgen_xml_next(node ? node->children : NULL, name);
}

/* The text of a child, or "". */
static inline const char *tgen_xml_text(const xmlNode *node, const char *name) {
    const xmlNode *child = tgen_xml_child(node, name), *text = child ? child->children : NULL;
    return text && text->type == XML_TEXT_NODE ? (const char *)text->content : "";
}

#endif
